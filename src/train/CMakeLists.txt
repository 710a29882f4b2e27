trireme_layer(train USES base device comm store text data model job step plan report diagnose supervise export generate)
