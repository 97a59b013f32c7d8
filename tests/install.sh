#!/bin/bash
# Installs Balun in each way that a user can, outside the checkout, and runs something with it:
# the README's example from a wheel, with the oldest JAX and NumPy that it allows, and a saved engine
# from a C program that finds the library through CMake and through pkg-config. Takes the build
# folder as its argument.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build=$(cd "$1" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

unset PYTHONPATH
export BALUN_DEVICE=cpu BALUN_CACHE_DIR=$work/cache PIP_DISABLE_PIP_VERSION_CHECK=1
export SKBUILD_CMAKE_BUILD_TYPE=None # the library's speed is not the point

# Shows a command's output only if it fails.
quietly() {
  "$@" > log 2>&1 || { cat log; return 1; }
}

run_readme_example() {
  awk '/^```python$/ { inside = 1; next } inside && /^```$/ { exit } inside' "$root/README.md" > example.py
  grep -q balun example.py
  venv/bin/python example.py
  venv/bin/balun --version
}

run_saved_engine() {
  rm -f output
  "$1" engine.balun input output
  cmp output expected
}

# The version after NAME>= in pyproject.toml.
oldest() {
  grep -oPm1 "\"$1>=\K[0-9.]+" "$root/pyproject.toml"
}

# pip installs from a git URL by building this same wheel, so one build stands for all three ways.
echo "== From a wheel, built from a git URL of the source distribution"
quietly "$root/.venv/bin/python" -m build --no-isolation --sdist --outdir dist "$root"
mkdir repository
tar -xf dist/*.tar.gz -C repository --strip-components=1
git -C repository init --quiet
git -C repository add .
git -C repository -c user.name=test -c user.email=test@localhost commit --quiet --message=Sources

"$root/.venv/bin/python" -m venv --without-pip venv
pip=("$root/.venv/bin/python" -m pip --python venv)
quietly "${pip[@]}" wheel --no-deps --wheel-dir dist "git+file://$work/repository"
quietly "${pip[@]}" install --no-compile "$(echo dist/*-abi3-*.whl)[jax]" "jax==$(oldest jax)" \
  "numpy==$(oldest numpy); python_version < '3.14'"
run_readme_example

venv/bin/python - <<'PYTHON'
import balun, numpy as np
balun.compile(lambda x: 2 * x + 1, np.zeros(4, np.float32)).save("engine.balun")
np.float32([0, 1, 2, 3]).tofile("input")
np.float32([1, 3, 5, 7]).tofile("expected")
PYTHON
quietly cmake --install "$build" --prefix "$work/prefix"

echo "== From C, through the CMake package"
mkdir user
cat > user/CMakeLists.txt <<CMAKE
cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(balun REQUIRED)
foreach(library balun static)
  add_executable(with_\${library} "$root/examples/c/run_saved.c")
  target_link_libraries(with_\${library} balun::\${library})
endforeach()
CMAKE
quietly cmake -S user -B user/build -G Ninja -DCMAKE_PREFIX_PATH="$work/prefix"
quietly cmake --build user/build
run_saved_engine user/build/with_balun
run_saved_engine user/build/with_static

echo "== From C, through pkg-config"
PKG_CONFIG_PATH=$(dirname "$(find "$work/prefix" -name balun.pc)")
export PKG_CONFIG_PATH
# shellcheck disable=SC2046 # a list of flags
cc "$root/examples/c/run_saved.c" $(pkg-config --cflags --libs balun) -o run_saved
LD_LIBRARY_PATH=$(pkg-config --variable=libdir balun) run_saved_engine ./run_saved
