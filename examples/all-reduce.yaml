# A real distributed program. Three ranks fit a line to data that none of them has whole. Each must reach both
# others before it takes a step, so one that started alone would hold its node until it gave up.
#   kubectl apply -f examples/all-reduce.yaml
#   kubectl wait --for=condition=Complete job/all-reduce --timeout=5m
#   kubectl logs -l app=all-reduce
apiVersion: v1
kind: ConfigMap
metadata: {name: all-reduce}
data:
  train.py: |
    import json, os, random, socket, time

    RANK, SIZE, PORT = int(os.environ["JOB_COMPLETION_INDEX"]), int(os.environ["WORLD_SIZE"]), 29500
    ADDRESS = os.environ["POD_IP"]
    socket.setdefaulttimeout(300)
    listener = socket.create_server((ADDRESS, PORT), family=socket.getaddrinfo(ADDRESS, PORT)[0][0])

    def send(peer, message):
        print(json.dumps(message), file=peer, flush=True)

    def receive(peer):
        return json.loads(peer.readline())

    def connect(address):
        for _ in range(150):
            try:
                connection = socket.create_connection((address, PORT), timeout=2)
            except OSError:
                time.sleep(2)
            else:
                connection.settimeout(300)
                send(peer := connection.makefile("rw"), [RANK, ADDRESS])
                return peer
        raise SystemExit(f"rank {RANK} could not reach {address}")

    # Rank 0 learns every address and hands them out. Each rank calls the lower ones, and the higher ones call it.
    peers, addresses = [], {}
    if RANK:
        peers.append(connect(os.environ["ALL_REDUCE_SERVICE_HOST"]))
        addresses = receive(peers[0])
        peers += [connect(addresses[str(lower)]) for lower in range(1, RANK)]
    for _ in range(RANK + 1, SIZE):
        peers.append(listener.accept()[0].makefile("rw"))
        rank, addresses[rank] = receive(peers[-1])
    for peer in [] if RANK else peers:
        send(peer, addresses)

    def all_reduce(values):
        for peer in peers:
            send(peer, values)
        return [sum(column) / SIZE for column in zip(values, *map(receive, peers))]

    xs = [RANK - 1 + random.random() for _ in range(100)]
    slope = offset = 0.0
    for _ in range(100):
        errors = [slope * x + offset - (3 * x + 2) for x in xs]
        by_slope, by_offset = all_reduce([sum(e * x for e, x in zip(errors, xs)) / 100, sum(errors) / 100])
        slope, offset = slope - by_slope / 2, offset - by_offset / 2
    print(f"rank {RANK} and its {len(peers)} peers found y = {slope:.2f} x + {offset:.2f}")
---
apiVersion: v1
kind: Service
metadata: {name: all-reduce}
spec:
  selector: {app: all-reduce, batch.kubernetes.io/job-completion-index: "0"}
  ports: [{port: 29500}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: all-reduce}
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels: {app: all-reduce, abreast.dev/queue: default}
    spec:
      restartPolicy: Never
      containers:
        - name: rank
          image: python:3.13-slim
          command: [python, /program/train.py]
          env:
            - {name: WORLD_SIZE, value: "3"}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          resources:
            requests: {cpu: 100m, memory: 64Mi}
          volumeMounts: [{name: program, mountPath: /program}]
      volumes:
        - {name: program, configMap: {name: all-reduce}}
