#!/usr/bin/env bash
# Usage: interposer.sh CASE openmpi|mpich LIBRARY_FOLDER PROGRAM_FOLDER
# Runs MPI programs under the preload. Every run checks the statistics, because passing all calls through would
# give right results too.
set -euo pipefail
case_name=$1 mpi=$2 libraries=$3 programs=$4
here=$(dirname "$(readlink -f "$0")")
preload=$libraries/libtutti_$mpi.so
conformance=$programs/conformance_$mpi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
touch out err
export TMPDIR=$work TUTTI_CACHE_DIR=$work/cache TUTTI_STATS=1 OPENBLAS_NUM_THREADS=1 PYTHONDONTWRITEBYTECODE=1

# Both launchers and both libraries keep to loopback and shared memory.
export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_osc=sm OMPI_MCA_oob_tcp_if_include=lo UCX_TLS=sm,self
# Open MPI 4.1's treematch component may hang in MPI_Dist_graph_create.
export OMPI_MCA_topo=basic
case $mpi in
  openmpi) launcher=(mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none --mca mpi_yield_when_idle 1) ;;
  mpich) launcher=(mpiexec.mpich -launcher fork -hosts 127.0.0.1 -localhost 127.0.0.1) ;;
esac

fail() {
  echo "FAILED: $*" >&2
  tail -n 60 out err >&2
  exit 1
}

# need FILE_OR_COMMAND PACKAGE
need() {
  [[ -e $1 ]] || command -v "$1" >/dev/null && return
  echo "SKIPPED: $1 is missing; it comes with Debian's $2" >&2
  [[ ${CI:-} != true ]] || exit 1
  exit 77
}

# The preload reaches the launcher and its helpers too.
launch() { LD_PRELOAD=$preload timeout -k 5 200 "${launcher[@]}" -n "$@" >out 2>err </dev/null; }
run() { launch "$@" || fail "exit status $? from $*"; }
says() { grep -Eq -- "$1" err || fail "nothing matches '$1'"; }
is_quiet() { ! grep -Eq 'tutti: (warning|error)' err || fail "Tutti complained"; }

# counted HANDLED PASSED, as patterns
counted() {
  says "^tutti: handled $1 calls, passed through $2\$"
  is_quiet
}
some='[1-9][0-9]*'

test_conformance() {
  for ranks in 2 4; do
    run "$ranks" "$conformance" movement reductions progress absolute-addresses large-count-forms reused-handles \
      communicator-kinds gaps-of-pairs
    counted "$some" 0
    for name in Barrier Bcast Reduce Allreduce Scan Exscan Gather{,v} Scatter{,v} Allgather{,v} Alltoall{,v,w} \
      Reduce_scatter{,_block}; do
      says "^  MPI_$name +$some  (interpreter|jit|aot) +[a-z_]+/[a-z_]+"
    done
  done
  run 2 "$conformance" threads
  counted 270 0
}

test_forms() {
  run 3 "$conformance" non-blocking movement reductions persistent movement reductions
  counted "$some" 0
  for name in Barrier Bcast Reduce Allreduce Scan Exscan Gather{,v} Scatter{,v} Allgather{,v} Alltoall{,v,w} \
    Reduce_scatter{,_block}; do
    says "^  MPI_I${name,} +$some  (interpreter|jit|aot) +[a-z_]+/[a-z_]+"
    says "^  MPIX?_${name}_init +$some  (interpreter|jit|aot) +[a-z_]+/[a-z_]+"
  done
}

test_requests() {
  SINGLE_THREAD=1 run 3 "$conformance" background request-calls freeing-meanwhile persistent-order many-pending
  counted "$some" 0
  TUTTI_TRANSPORT=tcp run 2 "$conformance" background request-threads persistent-order every-maker
  counted "$some" 0
  run 2 "$conformance" request-threads
  counted "$some" 0
}

test_offload() {
  export TUTTI_OFFLOAD_PROVIDER=sockets FI_SOCKETS_PE_WAITTIME=0
  TUTTI_ENGINE=offload run 3 "$conformance" one-sum non-blocking movement
  counted "$some" 0
  for name in Allreduce Ibarrier Ibcast Iallgather Ialltoallv; do says "^  MPI_$name +$some  offload "; done
  TUTTI_ENGINE=prefer-offload run 2 "$conformance" persistent reductions
  counted "$some" 0
  says "^  MPIX?_Allreduce_init +$some  offload "
  says "^  MPIX?_Allreduce_init +$some  (interpreter|jit) "
}

test_habits() {
  run 3 "$conformance" leniencies allocation every-maker among-members longer-receives \
    non-blocking longer-receives persistent longer-receives
  counted "$some" 0
  TUTTI_TRANSPORT=tcp run 2 "$conformance" longer-receives among-members
  counted "$some" 0
  # These components leave one-sided calls and long sends to the target's own calls of MPI.
  SINGLE_THREAD=1 OMPI_MCA_osc=pt2pt run 2 "$conformance" starved-sends passive-target
  counted "$some" 0
  run 2 "$conformance" every-ending
  counted "$some" "$some"
}

test_first_calls() {
  for transport in shm tcp; do
    TUTTI_TRANSPORT=$transport run 2 "$conformance" first-calls
    counted 60 0
  done
}

test_profilers() {
  local profiler=$programs/libprofiler_$mpi.so
  preload="$preload $profiler" run 2 "$conformance" passing-through non-blocking movement
  counted "$some" 4
  says '^profiler: 4 collectives, [1-9][0-9]* waits$'

  preload="$profiler $preload" run 2 "$conformance" movement non-blocking movement
  counted "$some" "$some"
  says 'MPI_Ibcast .* passed through: a profiler ahead of Tutti takes the requests'
  says '^profiler: 1 collectives, [1-9][0-9]* waits$'
}

test_gpu() {
  export CUDA_DRIVER=$programs/libcuda.so.1
  run 3 "$conformance" one-sum gpu-buffers non-blocking gpu-buffers persistent gpu-buffers
  counted "$some" 0

  cp "$CUDA_DRIVER" libamdhip64.so.6
  run 1 "$conformance" one-sum : -n 1 env "LD_PRELOAD=$preload $work/libamdhip64.so.6" "$conformance" one-sum
  counted 0 1
  says 'passed through: a GPU runtime other than CUDA'
}

test_fortran() {
  need gfortran gfortran
  local options=(-O0 -w -fallow-argument-mismatch -ffree-line-length-none)
  [[ $mpi != openmpi || $(mpirun.openmpi --version) != *') 4.'* ]] || options+=(-DWITH_EXTENSIONS)
  for binding in HEADER MODULE F08; do
    "mpif90.$mpi" "${options[@]}" "-DWITH_$binding" "$here/conformance.F90" -o fortran
    for ranks in 2 4; do
      run "$ranks" ./fortran
      counted 30 0
    done
  done
}

test_passing_through() {
  run 2 "$conformance" passing-through
  counted 2 4
  says 'MPI_Allreduce +1 .* passed through: the communicator was made by a session or through PMPI'
  says 'MPI_Barrier +1 .* passed through: intercommunicator'
  says 'MPI_Allreduce +1 .* passed through: the communicator is being freed'
}

test_session() {
  run 2 "$conformance" session
  counted 1 2
}

test_spawn() {
  OMPI_MCA_btl=self,vader,tcp OMPI_MCA_btl_tcp_if_include=lo run 2 "$conformance" spawned
  counted 1 1
  says 'passed through: processes from outside the job'
}

test_errors() {
  run 2 "$conformance" errors
  says 'handled 2 calls, passed through 1'
  says 'tutti: error: MPI_Bcast: the root is no rank'
  says 'tutti: error: MPI_Allreduce: ranks disagree'
  says 'rank 0: .* count 8,'
  says 'rank 1: .* count 6,'

  run 1 "$conformance" failed-set-up : -n 1 env TUTTI_CREDITS=many "$conformance" failed-set-up
  says "tutti: error: MPI_Barrier: rank 1 failed during set-up: TUTTI_CREDITS is 'many'"
  ! TUTTI_SCHEDULE=absent.tutti launch 2 "$conformance" progress || fail "the default handler is fatal"
  says 'tutti: error: MPI_Barrier: .*absent.tutti'
}

test_settings() {
  cat >mine.tutti <<'SCHEDULE'
allreduce mine {
  copy input to output
  if rank > 0 { reduce output from rank - 1 }
  if rank < size - 1 { send output to rank + 1; recv output from rank + 1 }
  if rank > 0 { send output to rank - 1 }
}
SCHEDULE
  TUTTI_SCHEDULE=$work/mine.tutti run 2 "$conformance" reused-handles
  counted 12 0
  says 'MPI_Allreduce +8 .*allreduce/mine'

  echo 'allreduce picky { require size == 5, "it takes five ranks" }' >picky.tutti
  TUTTI_SCHEDULE=$work/picky.tutti run 2 "$conformance" sum-alone
  counted 1 0
  ! TUTTI_SCHEDULE=$work/picky.tutti launch 2 "$conformance" one-sum || fail "a refused call went on"
  says 'it takes five ranks.*TUTTI_RULES'

  TUTTI_TRANSPORT=tcp run 2 "$conformance" progress movement
  counted "$some" 0

  # Calls that are 2 ms apart never bring in the JIT during its delay.
  TUTTI_JIT_DELAY=1000 run 2 "$conformance" slow-loop
  says '^  MPI_Allreduce +300  interpreter'

  # Only rank 0 counts, so the other takes the functions that don't.
  run 1 "$conformance" movement reductions : -n 1 env TUTTI_STATS=0 "$conformance" movement reductions
  counted "$some" 0
  TUTTI_STATS='' run 2 "$conformance" progress
  ! grep -q tutti err || fail "statistics that nobody asked for"
}

# MPICH has room for 2,048 communicators, and makes them slowly on a busy machine.
test_communicators() {
  local made=10000
  [[ $mpi == openmpi ]] || made=300
  COMMUNICATORS=$made run 2 "$conformance" churn
  counted $((made + 100)) 0
  if [[ $mpi == openmpi ]]; then
    COMMUNICATORS=1500 run 2 "$conformance" many-alive
    counted 3010 0
  fi
  ulimit -n 256
  COMMUNICATORS=300 TUTTI_TRANSPORT=tcp run 2 "$conformance" many-alive
  counted 266 344
  says 'passed through: too many communicators for ulimit -n'
}

test_preload() {
  LD_PRELOAD=$preload bash -c '/bin/true && cat /proc/self/maps' >out 2>err || fail "a shell did not run"
  [[ ! -s err ]] || fail "a shell heard from the preload"
  grep -q "libtutti_$mpi.so" out || fail "the preload was not loaded"
  ! grep -Eq 'libmpi|libstdc|_core' out || fail "the preload brought other libraries"

  ln -s "$libraries" near
  preload=near/libtutti_$mpi.so run 2 "$conformance" other-folder
  counted 1 0

  cp "$preload" alone.so
  preload=$work/alone.so run 2 "$conformance" progress
  says "can't load its core: .*libtutti_${mpi}_core.so"

  # A library of the standard ABI may hold the symbols of its maker's own interface.
  ln -s "$(ldd "$conformance" | awk '/libmpi(ch)?\.so/ {print $3}')" libmpi_abi.so.0
  run 1 env "LD_PRELOAD=$preload $work/libmpi_abi.so.0" "$conformance" one-sum
  says 'but this program uses the standard ABI'

  local other=mpich
  [[ $mpi == openmpi ]] || other=openmpi
  need "$libraries/libtutti_$other.so" "lib$other-dev"
  preload=$libraries/libtutti_$other.so run 2 "$conformance" movement
  says "libtutti_$other.so was built for .*, but this program uses .*: preload libtutti_$mpi.so"
}

test_latency() {
  run 2 "$programs/latency_$mpi" barrier
  counted 8000 0
  grep -Eq '^barrier 0( [0-9.]+){3}$' out || fail "no result"
}

test_scalapack() {
  local program
  program=/usr/lib/$(cc -print-multiarch)/scalapack/$mpi-tests/xdlu
  need "$program" scalapack-mpi-test
  for rows in 1 2; do
    # One matrix of 9 by 9 in blocks of 2, with 1 right-hand side, on a grid of `rows` by 2.
    printf '%s\n' "'LU'" "'MPI'" "'LU.out'" 6 1 9 9 1 2 1 1 1 1 1 "$rows" 2 1.0 F >LU.dat
    run $((2 * rows)) "$program"
    counted "$some" 0
    grep -Eq '^ *1 tests completed and passed residual checks' out || fail "the residual check did not pass"
  done
}

test_hpcc() {
  need hpcc hpcc
  for rows in 1 2; do
    # A matrix of 64 by 64 in blocks of 16, on a grid of `rows` by 2, and the usual choices of algorithm.
    printf '%s\n' HPL input HPL.out 8 1 64 1 16 0 1 "$rows" 2 16.0 1 2 1 4 1 2 1 1 1 1 1 1 2 64 0 0 1 8 \
      separator 0 0 0 0 >hpccinf.txt
    rm -f hpccoutf.txt
    run $((2 * rows)) hpcc
    counted "$some" 0
    grep -qx 'Success=1' hpccoutf.txt || fail "hpcc did not succeed"
  done
}

test_mpi4py() {
  need /usr/lib/python3/dist-packages/mpi4py python3-mpi4py
  for ranks in 2 4; do
    run "$ranks" /usr/bin/python3 -m mpi4py "$here/collectives.py"
    counted "$some" 0
  done
  need "$libraries/libtutti_mpich.so" libmpich-dev
  preload=$libraries/libtutti_mpich.so run 2 /usr/bin/python3 -m mpi4py "$here/collectives.py"
  says 'was built for MPICH, but this program uses Open MPI'
}

need "${launcher[0]}" "$mpi"
"test_$case_name"
