# A Service for each pod gives it an address that lasts. Workers and Sentinels find the leader themselves.
apiVersion: v1
kind: Service
metadata:
  name: coordinator-0
  labels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: coordinator}
spec:
  selector: {statefulset.kubernetes.io/pod-name: coordinator-0}
  publishNotReadyAddresses: true
  ports: [{name: grpc, port: 7700}]
---
apiVersion: v1
kind: Service
metadata:
  name: coordinator-1
  labels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: coordinator}
spec:
  selector: {statefulset.kubernetes.io/pod-name: coordinator-1}
  publishNotReadyAddresses: true
  ports: [{name: grpc, port: 7700}]
---
apiVersion: v1
kind: Service
metadata:
  name: redis-0
  labels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: redis}
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-0}
  publishNotReadyAddresses: true
  ports: [{name: redis, port: 6379}, {name: sentinel, port: 26379}]
---
apiVersion: v1
kind: Service
metadata:
  name: redis-1
  labels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: redis}
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-1}
  publishNotReadyAddresses: true
  ports: [{name: redis, port: 6379}, {name: sentinel, port: 26379}]
---
apiVersion: v1
kind: Service
metadata:
  name: redis-2
  labels: {app.kubernetes.io/name: evalsweep, app.kubernetes.io/component: redis}
spec:
  selector: {statefulset.kubernetes.io/pod-name: redis-2}
  publishNotReadyAddresses: true
  ports: [{name: redis, port: 6379}, {name: sentinel, port: 26379}]
