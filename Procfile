worker: rankq worker
trainer: rankq train --every 1h
metrics: rankq metrics --every 1m
