# Three pods that say hello until they are told to stop. On the process runtime the command runs with this
# machine's own programs, and the image is not used.
apiVersion: v1
kind: ReplicationController
metadata:
  name: hello
spec:
  replicas: 3
  template:
    metadata:
      labels:
        app: hello
    spec:
      containers:
        - name: hello
          image: busybox
          command:
            - sh
            - -c
            - |
              trap 'echo goodbye; exit 0' TERM
              while :; do
                echo "hello from $HOSTNAME"
                sleep 5 & wait
              done
