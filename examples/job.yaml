# Five numbered pieces of work, two at a time. Try:
#   kubectl wait --for=condition=Complete job/squares
#   kubectl logs -l job-name=squares
apiVersion: batch/v1
kind: Job
metadata:
  name: squares
spec:
  completions: 5
  parallelism: 2
  completionMode: Indexed
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: square
          image: busybox
          command:
            - sh
            - -c
            - n=$JOB_COMPLETION_INDEX; echo "$n squared is $((n * n))"
