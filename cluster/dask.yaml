# Settings for every scheduler and worker. Point DASK_CONFIG at this file.
distributed:
  scheduler:
    # A fit that holds the GIL sends no heartbeat, and Dask would drop its worker after 5 minutes.
    worker-ttl: 1 hour
  deploy:
    # Otherwise a cluster object gives up on a worker whose nanny is still restarting it.
    lost-worker-timeout: 10 minutes
  nanny:
    pre-spawn-environ:
      # The workers already fill the cores.
      OMP_NUM_THREADS: 1
      MKL_NUM_THREADS: 1
      OPENBLAS_NUM_THREADS: 1
      # Under Dask's 64 KiB, glibc pages in every temporary array anew.
      MALLOC_TRIM_THRESHOLD_: 67108864
      MALLOC_MMAP_THRESHOLD_: 33554432
