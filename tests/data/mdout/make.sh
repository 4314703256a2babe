#!/bin/sh
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
cd "$work"
cp "$here"/../amber/opc/system.prmtop .
cp "$here"/../amber/vacuum/system.prmtop vacuum.prmtop
cp "$here"/../amber/vacuum/traj.nc vacuum.nc
printf 'trajin %s 3 3\ntrajout start.rst7 novelocity\n' "$here/../amber/opc/traj.nc" | cpptraj -p system.prmtop
printf 'trajin vacuum.nc 1 1\ntrajout vacuum.rst7\n' | cpptraj -p vacuum.prmtop

# NAME, the variables of &cntrl and of &ewald, and sander's other arguments.
run() {
    name=$1
    printf '%s\n &cntrl\n  %s\n /\n &ewald\n  %s\n /\n' "$1" "$2" "$3" > "$name.in"
    shift 3
    sander -O -i "$name.in" -o "$name.out" -r "$name.rst7" "$@"
    # The timings and the lines about the machine are of no use to the tests.
    sed -i -e '/5.  TIMINGS/q' -e '/^| *\(Run on\|Executable\|Working\|Hostname\)/d' -e 's/ *$//' "$name.out"
}
dynamics='cut=7.0, ntc=2, ntf=2, dt=0.002, ntt=3, gamma_ln=5.0, temp0=310.0, ig=7'
run warm "$dynamics,
  nstlim=500, tempi=310.0" skinnb=0.5 -p system.prmtop -c start.rst7
run prod "$dynamics,
  irest=1, ntx=5, ntp=1, nstlim=300, ntpr=50, ntwx=50, ntave=150" skinnb=0.5 -p system.prmtop -c warm.rst7 -x prod.nc
run steps "$dynamics,
  nstlim=3, ntpr=1, ntwx=1, tempi=310.0" skinnb=0.5 -p system.prmtop -c warm.rst7 -x steps.nc
solvated='-p system.prmtop -c warm.rst7 -y prod.nc'
run rerun 'imin=5, cut=7.0, ntf=2' skinnb=0.5 $solvated
run ewald 'imin=5, cut=6.5, ntf=2, dielc=2.0' 'skinnb=0.5, ew_coeff=0.4, order=6, nfft1=30, vdwmeth=0' $solvated
run switch 'imin=5, cut=7.0, fswitch=5.0, ntf=2' skinnb=0.5 $solvated
run vacuum 'imin=5, igb=6, intdiel=4.0' '' -p vacuum.prmtop -c vacuum.rst7 -y vacuum.nc
run droplet 'imin=5, ntb=0, cut=9.0' '' -p vacuum.prmtop -c vacuum.rst7 -y vacuum.nc

cp prod.in prod.out prod.nc steps.out steps.nc rerun.out ewald.in ewald.out switch.out vacuum.out droplet.out "$here"
rm -r "$work"
