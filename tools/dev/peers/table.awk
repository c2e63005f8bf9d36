# From lines "column collective bytes speedup" to a table of each cell's median, with each column's geometric mean
# and worst cell. `columns` names the columns, in order.

function median(key,    count, i, j, sorted, value) {
  count = samples[key]
  for (i = 1; i <= count; i++) {
    value = speedup[key, i]
    for (j = i - 1; j > 0 && sorted[j] > value; j--) sorted[j + 1] = sorted[j]
    sorted[j + 1] = value
  }
  return (sorted[int((count + 1) / 2)] + sorted[int(count / 2) + 1]) / 2
}

function start_row(collective, bytes) { printf "%-21s %9s", collective, bytes }

{
  if (!(($2, $3) in known)) {
    known[$2, $3]
    collective[++cells] = $2
    bytes[cells] = $3
  }
  key = $1 SUBSEP $2 SUBSEP $3
  speedup[key, ++samples[key]] = $4 + 0
}

END {
  if (cells == 0) {
    print "nothing was measured" > "/dev/stderr"
    exit 1
  }
  width = split(columns, name)
  start_row("collective", "bytes")
  for (c = 1; c <= width; c++) printf " %16s", name[c]
  for (cell = 1; cell <= cells; cell++) {
    printf "\n"
    start_row(collective[cell], bytes[cell])
    for (c = 1; c <= width; c++) {
      value = median(name[c] SUBSEP collective[cell] SUBSEP bytes[cell])
      logs[c] += log(value)
      if (cell == 1 || value < worst[c]) worst[c] = value
      printf " %16.2f", value
    }
  }
  printf "\n"
  start_row("geomean", "-")
  for (c = 1; c <= width; c++) printf " %16.2f", exp(logs[c] / cells)
  printf "\n"
  start_row("worst", "-")
  for (c = 1; c <= width; c++) printf " %16.2f", worst[c]
  printf "\n"
}
