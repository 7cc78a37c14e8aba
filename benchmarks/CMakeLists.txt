find_package(benchmark CONFIG REQUIRED)

pillarize_add(kernels PILLARIZE_IO)
pillarize_add(cli PILLARIZE_CLI)
pillarize_add(service PILLARIZE_CLIENT AND PILLARIZE_SERVER)
pillarize_add(ops PILLARIZE_CLIENT AND PILLARIZE_SERVER)
