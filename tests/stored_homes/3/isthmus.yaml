retention_days: 100000
wait_days: 100000
