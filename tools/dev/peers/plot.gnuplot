# Usage: gnuplot -c plot.gnuplot TABLE "COLUMN..." > out.svg
# Draws the table of compare-mpi, which has those columns, a panel per collective. The floor is left out.
set terminal svg size 900,560 font "sans-serif,12" background "white"
set multiplot layout 2,3 title "Tutti's speedup over each MPI library, by bytes (above 1 is faster)" \
  margins 0.06,0.98,0.14,0.88 spacing 0.05,0.12
set logscale xy 2
set xrange [4:2**25]
set yrange [0.5:16]
set xtics ("8" 8, "256" 256, "4K" 4096, "64K" 65536, "1M" 2**20, "16M" 2**24)
set grid ytics
set border 3
set tics nomirror
drawn = ""
do for [name in ARG2] { if (name[1:6] ne "floor-") { drawn = drawn." ".name } }
do for [kind in "bcast reduce allreduce allgather reduce_scatter alltoall"] {
  set title kind noenhanced
  if (kind eq "alltoall") { set key at screen 0.5,0.06 center top vertical maxrows 1 } else { unset key }
  plot 1 linecolor "gray30" dashtype 2 notitle, \
    for [i = 1:words(drawn)] ARG1 using (strcol(1) eq kind ? $2 : NaN):(column(word(drawn, i))) \
      with linespoints linewidth 2 pointsize 0.6 linetype i title word(drawn, i)
}
unset multiplot
