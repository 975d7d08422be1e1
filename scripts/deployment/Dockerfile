# Machines for check-systemd (`host`) and check-kubernetes (`node`). They run with no route out, so all
# that needs the network is done here.
ARG BASE_IMAGE

FROM ${BASE_IMAGE} AS host
RUN apt-get update -q && apt-get install -yq --no-install-recommends \
        curl dbus haproxy nginx-light openssh-client openssh-server python3-venv sudo systemd \
    && systemctl disable haproxy nginx \
    && systemctl mask systemd-binfmt systemd-modules-load systemd-sysctl getty.target timers.target \
    && ssh-keygen -q -N '' -t ed25519 -f /root/.ssh/id_ed25519 \
    && cp /root/.ssh/id_ed25519.pub /root/.ssh/authorized_keys \
    && echo 'StrictHostKeyChecking accept-new' > /root/.ssh/config \
    && echo 'Defaults env_keep += "PIP_*"' > /etc/sudoers.d/pip
COPY checkout /checkout
RUN cd /checkout && PIP_NO_CACHE_DIR=1 bash -ec "$(scripts/deployment/guide 'Three hosts' 1)"
WORKDIR /root

FROM ${BASE_IMAGE} AS node
RUN apt-get update -q && apt-get install -yq --no-install-recommends \
        containerd containernetworking-plugins curl etcd-server iproute2 iptables nftables openssl
COPY --from=host /opt/driftpeer /opt/driftpeer
ENV PATH=/opt/driftpeer/bin:/opt/kubernetes:$PATH
WORKDIR /root
