# One image for the scheduler, the gateway, the agent and MLServer.
FROM python:3.12-slim

# LightGBM needs OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -r /var/lib/apt/lists/*

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[local,postgres]'

# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --create-home roost \
    && install --directory --owner roost --group roost --mode 700 /state /work
USER 10001
WORKDIR /home/roost
ENV ROOST_STATE_DIR=/state

RUN UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 roost mlserver --install

CMD ["roost", "--help"]
