#!/usr/bin/env bash
# The paper's experiment on one simulated scene: clouds of several densities and errors against a dense, exact one.
#   bash benchmarks/cloud_variants.sh FOLDER
set -euo pipefail
penet="${PENET:-.venv/bin/penet}"
scene=(seed=21 length=240 step=24 width=684 cluttered=true)
mkdir -p "$1/clouds"
"$penet" simulate "${scene[@]}" density=400 noise=0.005 out="$1/reference"
for variant in 200,0.02 60,0.02 15,0.02 5,0.02 60,0.05 60,0.10 60,0.20; do
    "$penet" simulate "${scene[@]}" density="${variant%,*}" noise="${variant#*,}" out="$1/variant" >/dev/null
    mv "$1/variant/cloud.laz" "$1/clouds/density-${variant/,/-noise-}.laz"
done
"$penet" compare-labels cameras="$1/reference/params" objects="$1/reference/objects.geojson" \
    images="$1/reference/images" cloud="$1/reference/cloud.laz" variants="$1/clouds/*.laz" out="$1/comparison"
