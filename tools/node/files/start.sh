# All that the guest does after its boot. If this ends, the machine stops.
set -e
export PATH=/usr/sbin:/usr/bin

mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount --make-rshared /
modprobe -a overlay br_netfilter nf_conntrack
sysctl -q net.ipv4.ip_forward=1
hostname node-1
printf '127.0.0.1 localhost\n10.250.0.2 node-1\n' > /etc/hosts
echo > /etc/resolv.conf
cat /proc/sys/kernel/random/uuid | tr -d - > /etc/machine-id
ip link set lo up
ip link set eth0 up
ip address add 10.250.0.2/24 dev eth0
ip route add default via 10.250.0.1

containerd --config /node/containerd.toml &
until ctr version > /dev/null 2>&1; do sleep 1; done
for name in pause busybox python abreast; do  # a base comes first, so that its layer is unpacked once
    ctr --namespace k8s.io images import "/node/images/$name.tar"
done

# A test restarts the kubelet by killing it.
always() { while true; do "$@" || sleep 1; done; }
always /node/kube-proxy --kubeconfig=/node/kube-proxy.kubeconfig --cluster-cidr=10.244.0.0/24 &
always /node/kubelet --config=/node/kubelet.yaml --kubeconfig=/node/node-1.kubeconfig --node-ip=10.250.0.2
