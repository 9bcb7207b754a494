repo:
  namespace: mpix_gpu
  api: v2.0
