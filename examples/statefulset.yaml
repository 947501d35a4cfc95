# Two pods, each with a volume that outlives it. Try:
#   kubectl delete pod diary-0
#   kubectl logs diary-0
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: diary
spec:
  replicas: 2
  selector:
    matchLabels:
      app: diary
  template:
    metadata:
      labels:
        app: diary
    spec:
      containers:
        - name: diary
          image: busybox
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              date >>/data/starts
              echo "start number $(wc -l </data/starts) of $HOSTNAME"
              while :; do sleep 60 & wait; done
          volumeMounts:
            - name: data
              mountPath: /data
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 10Mi
