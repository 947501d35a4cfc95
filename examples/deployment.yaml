# Three replicas that are replaced one at a time. Try:
#   kubectl set env deployment/greeter GREETING=bonjour
#   kubectl rollout status deployment/greeter
#   kubectl rollout undo deployment/greeter
apiVersion: apps/v1
kind: Deployment
metadata:
  name: greeter
spec:
  replicas: 3
  selector:
    matchLabels:
      app: greeter
  template:
    metadata:
      labels:
        app: greeter
    spec:
      containers:
        - name: greeter
          image: busybox
          env:
            - name: GREETING
              value: hello
          command:
            - sh
            - -c
            - |
              trap 'exit 0' TERM
              echo "$GREETING from $HOSTNAME"
              while :; do sleep 60 & wait; done
