# docker build -t ctc-tool .                            inference and training, on GPU or CPU
# docker build -t ctc-tool --build-arg DEVICE=cpu .     CPU inference only, without TensorFlow
# docker run --rm -v "$PWD":/data ctc-tool DIC-C2DH-HeLa 01
ARG BASE_IMAGE=python:3.11-slim-bookworm
FROM ${BASE_IMAGE}

ENV CTC_TOOL_PYTHON=/opt/venv/bin/python3
WORKDIR /opt/ctc-tool

# Install the libraries first, so that changes to code or weights reuse their cached layers.
# The removed files are unused: tests, sample data, C sources, pip's bytecode, fontTools' optional
# accelerators, and LiteRT's WebGPU and vendor tools.
COPY requirements/base.txt requirements/
RUN python3 -m venv /opt/venv \
    && /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: --no-compile \
        --requirement requirements/base.txt \
    && /opt/venv/bin/pip uninstall --yes setuptools \
    && cd /opt/venv/lib/python3*/site-packages \
    && find dask distributed matplotlib mpl_toolkits networkx numcodecs numpy pandas scipy skimage \
        -type d -name tests -prune -exec rm -r {} + \
    && find . -regextype egrep -regex '.*\.(a|c|cpp|h|pxd|pyc|pyx)' -type f -delete \
    && find fontTools -name '*.so' -delete \
    && rm -rf skimage/data/*.png skimage/data/*.jpg skimage/data/*.np[yz] \
        matplotlib/mpl-data/sample_data ai_edge_litert/libLiteRtWebGpu* ai_edge_litert/tools

# TensorFlow's library search path omits some CUDA libraries, so register all with ldconfig.
ARG DEVICE=gpu
COPY requirements/train.txt requirements/cuda.txt requirements/
RUN case "$DEVICE" in \
    cpu) ;; \
    gpu) /opt/venv/bin/pip install --no-cache-dir --no-deps --only-binary :all: \
            --requirement requirements/train.txt --requirement requirements/cuda.txt \
        && ls -d /opt/venv/lib/python3*/site-packages/nvidia/*/lib >/etc/ld.so.conf.d/cuda.conf \
        && ldconfig ;; \
    *) echo "DEVICE must be cpu or gpu." >&2; exit 2 ;; \
    esac
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility

# The demo is a smoke test. It also caches bytecode, which a read-only container cannot write.
COPY . .
RUN bash run.sh demo --out /tmp/demo \
    && rm -r /tmp/demo \
    && find . ! -perm -o=r -exec chmod a+rX {} +

ENV CTC_TOOL_IN_IMAGE=1
WORKDIR /data
ENTRYPOINT ["bash", "/opt/ctc-tool/run.sh"]
CMD ["--help"]
