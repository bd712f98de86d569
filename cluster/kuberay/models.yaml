# The model cache of the other three files: a new worker reads the weights from here.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: maskfront-models
spec:
  accessModes: [ReadWriteMany]
  storageClassName: YOUR_STORAGE_CLASS  # One that many nodes can mount, such as EFS or Filestore.
  resources:
    requests: {storage: 200Gi}
