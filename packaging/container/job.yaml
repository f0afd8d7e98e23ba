# Runs the image that the Containerfile makes, within the `restricted` Pod Security Standard.
# The node needs Linux 6.12 or later, with Landlock.
#
#   kubectl create secret generic agent --from-literal=model-key="$ANTHROPIC_API_KEY"
#   kubectl apply -f job.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: boxed-agent
spec:
  # A second pod would start with an empty history, and so with fresh budgets. To allow retries,
  # make `history` a persistentVolumeClaim.
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each mount of a claim opens the box directory to the group, and box refuses it.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: registry.example.com/boxed-agent:latest
          args: ["-p", "Write a haiku to haiku.txt"]
          env:
            - name: ANTHROPIC_API_KEY
              valueFrom:
                secretKeyRef:
                  name: agent
                  key: model-key
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: home, mountPath: /home/agent}
            - {name: workspace, mountPath: /workspace}
            - {name: history, mountPath: /var/lib/boxwood}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: home, emptyDir: {}}
        - {name: workspace, emptyDir: {}}
        - {name: history, emptyDir: {}}
