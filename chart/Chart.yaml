apiVersion: v2
name: abreast
description: A Kubernetes operator that starts a job's pods together or not at all
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
