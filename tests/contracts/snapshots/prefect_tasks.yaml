call: call bot, shard 1
evaluate: evaluate bot, shard 1
load: load dataset
materialize: materialize bot
report: report
