/* A stand-in for NVIDIA's management library. Its GPUs have the PCI addresses "0" to "3". */
#ifndef TEST_NVML_H
#define TEST_NVML_H

/* The two GPUs that NVLink joins, as a bit for each. */
extern unsigned nvml_linked_gpus;

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByPciBusId_v2(const char *pci, void **gpu);
int nvmlDeviceGetP2PStatus(void *one, void *other, int capability, int *status);

#endif
