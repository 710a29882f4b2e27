trireme_layer(export USES base store text model job step supervise)
