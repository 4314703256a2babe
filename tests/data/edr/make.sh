#!/bin/sh
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
cd "$work"
# With domain decomposition, a rerun of GROMACS 2022.5 misses pairs.
export GMX_MAXBACKUP=-1 GMX_DD_SINGLE_RANK=0

demo=$here/../../../workflows/demo
echo Protein | gmx trjconv -s "$demo/topol.tpr" -f "$demo/traj.xtc" -dump 0 -pbc mol -o demo.pdb
awk '/^ATOM/ && ($5 == 4 || $5 == 5)' demo.pdb > piece.pdb
gmx pdb2gmx -f piece.pdb -ff amber99sb-ildn -water tip3p -ignh -missing -o piece.gro
gmx editconf -f piece.gro -box 1.9 -c -o boxed.gro
gmx solvate -cp boxed.gro -cs spc216.gro -p topol.top -o start.gro

# NAME, the structure to start from, and lines of the .mdp, which replace the common ones.
prepare() {
    name=$1 start=$2
    shift 2
    printf '%s\n' "$@" dt=0.002 nsteps=200 continuation=yes constraints=h-bonds coulombtype=PME rcoulomb=0.7 rvdw=0.7 \
        fourierspacing=0.08 DispCorr=EnerPres tcoupl=v-rescale tc-grps=System tau-t=0.1 ref-t=300 ld-seed=1 \
        nstcalcenergy=10 nsttcouple=10 nstenergy=20 nstxout-compressed=30 nstxout=100 nstvout=100 |
        awk -F= '!seen[$1]++' > "$name.mdp"
    gmx grompp -f "$name.mdp" -c "$start" -o "$name.tpr" -maxwarn 1
}
run() { gmx mdrun -nt 1 -notunepme -deffnm "$@"; }

prepare relax start.gro integrator=steep continuation=no constraints=none define=-DFLEXIBLE && run relax
prepare warm relax.gro nsteps=2000 gen-vel=yes gen-seed=1 continuation=no && run warm
prepare run warm.gro && run run
prepare tuned warm.gro rcoulomb=0.84 fourierspacing=0.096 && run tuned
prepare pulled warm.gro nsteps=0 constraints=all-bonds pull=yes pull-ngroups=2 pull-group1-name=C-alpha \
    pull-group2-name=Protein pull-coord1-groups='1 2' pull-coord1-k=1000 pull-coord1-init=0.5 && run pulled
prepare groups warm.gro energygrps='Backbone SideChain' && gmx mdrun -nt 1 -s groups.tpr -rerun run.xtc -e groups.edr
gmx mdrun -nt 1 -s run.tpr -rerun run.xtc -e rerun.edr
gmx_d grompp -f run.mdp -c warm.gro -o double.tpr -maxwarn 1
gmx_d mdrun -nt 1 -s double.tpr -rerun run.xtc -e rerun-double.edr
printf '%s\n' Potential Pressure | gmx energy -f run.edr -dp -xvg none -o run.xvg
awk '$5 == "CA" && !done++ { $7 += 4 } 1' topol.top > charged.top && mv charged.top topol.top
prepare charged warm.gro nsteps=0 && run charged

cp run.tpr run.xtc run.trr run.edr run.xvg rerun.edr rerun-double.edr tuned.xtc tuned.trr tuned.edr \
    pulled.tpr pulled.trr pulled.edr charged.tpr charged.trr charged.edr groups.edr "$here"
rm -r "$work"
