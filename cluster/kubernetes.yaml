# Needs the Dask operator, and the image of cluster/Dockerfile in a registry that the nodes reach.
#   kubectl apply -f cluster/kubernetes.yaml
#   kubectl port-forward service/daskeval-scheduler 8786 8787
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: daskeval
spec:
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: registry.example.com/daskeval:0.1.0
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 4Gi}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: daskeval
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm, protocol: TCP}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard, protocol: TCP}
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: registry.example.com/daskeval:0.1.0
          # The operator sets DASK_WORKER_NAME and DASK_SCHEDULER_ADDRESS.
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --no-dashboard]
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {memory: 4Gi}
---
# Otherwise any pod could run code on the scheduler. Port forwarding is not affected.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: daskeval
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: daskeval}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: daskeval}
        # The operator asks the scheduler to retire workers.
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
