# Three web servers behind a load balancer, which count their visits in a StatefulSet that they find by name. Try:
#   curl http://127.0.0.1:8080
#   kubectl rollout restart deployment web
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: LoadBalancer
  selector:
    app: web
  ports:
    - port: 8080
      targetPort: http
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  replicas: 3
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      containers:
        - name: web
          image: python:3-alpine
          command:
            - python3
            - -c
            - |
              import http.server, os, socket

              counter = f"counter-0.counter.{os.environ['NAMESPACE']}.svc.cluster.local.", 7000

              class Page(http.server.BaseHTTPRequestHandler):
                  def do_GET(self):
                      with socket.create_connection(counter) as connection:
                          visits = int(connection.recv(100))
                      self.send_response(200)
                      self.end_headers()
                      self.wfile.write(f"visit {visits}, served by {socket.gethostname()}\n".encode())

              http.server.ThreadingHTTPServer(("", 80), Page).serve_forever()
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: http
              containerPort: 80
          readinessProbe:
            tcpSocket:
              port: http
            periodSeconds: 2
          lifecycle:
            preStop: # time to finish the requests under way
              sleep:
                seconds: 2
---
apiVersion: v1
kind: Service
metadata:
  name: counter
spec:
  clusterIP: None
  selector:
    app: counter
  ports:
    - port: 7000
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: counter
spec:
  serviceName: counter
  selector:
    matchLabels:
      app: counter
  template:
    metadata:
      labels:
        app: counter
    spec:
      containers:
        - name: counter
          image: python:3-alpine
          command:
            - python3
            - -c
            - |
              import itertools, socket

              server = socket.create_server(("", 7000))
              for visits in itertools.count(1):
                  with server.accept()[0] as connection:
                      connection.sendall(b"%d" % visits)
