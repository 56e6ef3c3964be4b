#!/bin/sh
# Installs Triton 2.51 with its Python backend in FOLDER, from NVIDIA's own wheel. The program is
# FOLDER/bin/tritonserver, and FOLDER/bin/pip installs what your models import.
set -eu
python3 -m venv "${1:?usage: install.sh FOLDER}"
cd "$1"
bin/python -m pip install --quiet --disable-pip-version-check --no-deps nvidia-pytriton==0.7.0 numpy==1.26.4

version=$(bin/python -c 'import sysconfig; print(sysconfig.get_python_version())')
wheel=lib/python$version/site-packages/pytriton/tritonserver
mkdir -p backends/python
ln -sfr "$wheel"/backends/python/* "$wheel/python_backend_stubs/$version"/* backends/python

# A model's process embeds the first Python on PATH, and needs that one's shared library.
cat >bin/tritonserver <<END
#!/bin/sh
export PATH="$PWD/bin:\$PATH"
export LD_LIBRARY_PATH="$(bin/python -c 'import sysconfig; print(sysconfig.get_config_var("LIBDIR"))')\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
exec "$PWD/$wheel/bin/tritonserver" --backend-directory="$PWD/backends" "\$@"
END
chmod +x bin/tritonserver
