# Usage: gnuplot -c plot.gnuplot TABLE COLUMNS > out.svg. Draws the table of compare-mpi, a panel per collective.
set terminal svg size 900,560 font "sans-serif,12" background "white"
set multiplot layout 2,3 title "Speedup over the MPI library's own collective (above 1 is faster)" \
  margins 0.06,0.98,0.14,0.88 spacing 0.05,0.12
set logscale xy 2
set xrange [4:2**25]
set yrange [0.5:8]
set xtics ("8" 8, "256" 256, "4K" 4096, "64K" 65536, "1M" 2**20, "16M" 2**24)
set grid ytics
set border 3
set tics nomirror
do for [kind in "bcast reduce allreduce allgather reduce_scatter alltoall"] {
  set title kind noenhanced
  if (kind eq "alltoall") { set key at screen 0.5,0.06 center top horizontal } else { unset key }
  plot 1 linecolor "gray30" dashtype 2 notitle, \
    for [c = 3:2 + ARG2] ARG1 using (strcol(1) eq kind ? $2 : NaN):c with linespoints linewidth 2 pointsize 0.6 \
      linetype c - 2 title columnheader(c)
}
unset multiplot
