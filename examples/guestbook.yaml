# A guestbook behind an Ingress, with NetworkPolicies and an autoscaler. It needs no image but busybox.
#
#   hushkube start --nodes 3
#   kubectl apply -f examples/guestbook.yaml
#   kubectl describe ingress guestbook     # shows the port; then open http://guestbook.localhost:PORT
apiVersion: v1
kind: ConfigMap
metadata:
  name: guestbook
data:
  # The store keeps one entry on each line of a file. A POST adds one, and every request gets the last twenty.
  store.cgi: |
    #!/bin/sh
    if [ "$REQUEST_METHOD" = POST ]; then
      echo "$(head -c "${CONTENT_LENGTH:-0}" | tr -d '\r\n' | cut -c 1-200)" >>/data/entries
    fi
    printf 'Content-Type: text/plain\r\n\r\n'
    tail -n 20 /data/entries 2>/dev/null
  # The front end shows the entries and a form, and passes what is posted on to the store.
  front.cgi: |
    #!/bin/sh
    if [ "$REQUEST_METHOD" = POST ]; then
      form=$(head -c "${CONTENT_LENGTH:-0}")
      set -- --post-data "$(httpd -d "${form#entry=}")"
    else
      set --
    fi
    if ! entries=$(timeout 5 wget -q -O - "$@" http://guestbook-store/); then
      printf 'Status: 503 Service Unavailable\r\nContent-Type: text/plain\r\n\r\nThe store does not answer.\n'
      exit
    fi
    printf 'Content-Type: text/html; charset=utf-8\r\n\r\n'
    echo '<!doctype html><title>Guestbook</title><h1>Guestbook</h1>'
    echo '<form method="post"><input name="entry" maxlength="200" required> <button>Sign</button></form>'
    printf '%s\n' "$entries" | sed '/^$/d; s/&/\&amp;/g; s/</\&lt;/g; s/>/\&gt;/g; s/.*/<p>&<\/p>/'
    echo "<footer>Served by $HOSTNAME on $NODE</footer>"
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: guestbook-store
spec:
  serviceName: guestbook-store
  selector:
    matchLabels: {app: guestbook, tier: store}
  template:
    metadata:
      labels: {app: guestbook, tier: store}
    spec:
      containers:
        - name: store
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; httpd -f -h /www & wait"]
          ports:
            - {name: http, containerPort: 80}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: code, mountPath: /www/cgi-bin}
            - {name: data, mountPath: /data}
      volumes:
        - name: code
          configMap:
            name: guestbook
            items:
              - {key: store.cgi, path: index.cgi, mode: 0755}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: guestbook-store
spec:
  selector: {app: guestbook, tier: store}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: guestbook
spec:
  # There is no `replicas` here, since the autoscaler sets it.
  selector:
    matchLabels: {app: guestbook, tier: front}
  template:
    metadata:
      labels: {app: guestbook, tier: front}
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: guestbook, tier: front}
      containers:
        - name: front
          image: busybox:1.37
          command: [sh, -c, "trap exit TERM; httpd -f -h /www & wait"]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 80}
          resources:
            requests: {cpu: 10m}
          readinessProbe:
            tcpSocket: {port: http}
            periodSeconds: 2
          volumeMounts:
            - {name: code, mountPath: /www/cgi-bin}
      volumes:
        - name: code
          configMap:
            name: guestbook
            items:
              - {key: front.cgi, path: index.cgi, mode: 0755}
---
apiVersion: v1
kind: Service
metadata:
  name: guestbook
spec:
  selector: {app: guestbook, tier: front}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: guestbook
spec:
  rules:
    - host: guestbook.localhost
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: guestbook
                port: {name: http}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: guestbook-front
spec:
  podSelector:
    matchLabels: {app: guestbook, tier: front}
  ingress:
    - from:
        - ipBlock: {cidr: 10.111.254.1/32}  # where hushkube's Ingress comes from
      ports:
        - port: http
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: guestbook-store
spec:
  podSelector:
    matchLabels: {app: guestbook, tier: store}
  ingress:
    - from:
        - podSelector:
            matchLabels: {app: guestbook, tier: front}
      ports:
        - port: http
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: guestbook
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: guestbook}
  minReplicas: 3
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 50}
