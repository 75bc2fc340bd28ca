data:
  name: null
  train: null
  dev: two.json
  train_limit: null
  dev_limit: null
  max_holdout_share: 0.2
thresholds:
  no_answer: null
  score: null
  read: null
  paragraphs: null
  fill: null
device: cpu
precision: fp32
plugins: []
out: evaluation
checkpoint: ../v0_1_0/bidaf
facts: null
predictions: null
no_answer_scores: null
batch_tokens: null
model:
  max_answer: null
  window: null
  overlap: null
