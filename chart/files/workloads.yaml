# Generated from the models by `make generate`.
kinds:
- {apiVersion: kubeflow.org/v1, kind: PyTorchJob, plural: pytorchjobs}
- {apiVersion: kubeflow.org/v1, kind: TFJob, plural: tfjobs}
- {apiVersion: kubeflow.org/v1, kind: XGBoostJob, plural: xgboostjobs}
- {apiVersion: kubeflow.org/v1, kind: PaddleJob, plural: paddlejobs}
- {apiVersion: kubeflow.org/v1, kind: JAXJob, plural: jaxjobs}
- {apiVersion: kubeflow.org/v2beta1, kind: MPIJob, plural: mpijobs}
- {apiVersion: kubeflow.org/v1, kind: MPIJob, plural: mpijobs}
- {apiVersion: ray.io/v1, kind: RayJob, plural: rayjobs}
- {apiVersion: ray.io/v1, kind: RayCluster, plural: rayclusters}
- {apiVersion: trainer.kubeflow.org/v1alpha1, kind: TrainJob, plural: trainjobs}
- {apiVersion: sparkoperator.k8s.io/v1beta2, kind: SparkApplication, plural: sparkapplications}
- {apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, plural: leaderworkersets}
- {apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, plural: jobsets}
- {apiVersion: apps/v1, kind: Deployment, plural: deployments}
- {apiVersion: apps/v1, kind: StatefulSet, plural: statefulsets}
- {apiVersion: batch/v1, kind: CronJob, plural: cronjobs}
- {apiVersion: batch/v1, kind: Job, plural: jobs}
rights:
- apiGroups: [kubeflow.org]
  resources: [pytorchjobs]
  verbs: [list, watch, get, patch]
- apiGroups: [kubeflow.org]
  resources: [tfjobs]
  verbs: [list, watch, get, patch]
- apiGroups: [kubeflow.org]
  resources: [xgboostjobs]
  verbs: [list, watch, get, patch]
- apiGroups: [kubeflow.org]
  resources: [paddlejobs]
  verbs: [list, watch, get, patch]
- apiGroups: [kubeflow.org]
  resources: [jaxjobs]
  verbs: [list, watch, get, patch]
- apiGroups: [kubeflow.org]
  resources: [mpijobs]
  verbs: [list, watch, get, patch]
- apiGroups: [ray.io]
  resources: [rayjobs]
  verbs: [list, watch, get, patch]
- apiGroups: [ray.io]
  resources: [rayclusters]
  verbs: [list, watch, get, patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainjobs]
  verbs: [list, watch, get, patch]
- apiGroups: [sparkoperator.k8s.io]
  resources: [sparkapplications]
  verbs: [list, watch, get, patch]
- apiGroups: [leaderworkerset.x-k8s.io]
  resources: [leaderworkersets]
  verbs: [list, watch]
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [list, watch, get, patch]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch, get, patch]
- apiGroups: [batch]
  resources: [jobs/status]
  verbs: [patch]
- apiGroups: [trainer.kubeflow.org]
  resources: [trainingruntimes]
  verbs: [list]
- apiGroups: [trainer.kubeflow.org]
  resources: [clustertrainingruntimes]
  verbs: [list]
