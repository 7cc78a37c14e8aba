# Headless: the name resolves to every ready pod, and the SDKs share their calls among them.
apiVersion: v1
kind: Service
metadata:
  name: pillarize
spec:
  clusterIP: None
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
