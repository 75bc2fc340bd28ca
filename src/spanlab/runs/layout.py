"""The names of the files in a run's output directory."""

RUN_CONFIG_FILENAME = "config.yaml"
RUN_METADATA_FILENAME = "run.json"
METRICS_FILENAME = "metrics.json"  # written last, so it marks a finished run
PREDICTIONS_FILENAME = "predictions.json"
UNTHRESHOLDED_PREDICTIONS_FILENAME = "predictions_unthresholded.json"
NO_ANSWER_SCORES_FILENAME = "no_answer_scores.json"
SUBMISSION_FILENAME = "submission.csv"
RECORDS_FILENAME = "details.jsonl"
HISTORY_FILENAME = "history.jsonl"
RESUME_STATE_FILENAME = "resume.pt"
TENSORBOARD_DIRECTORY_NAME = "tensorboard"
INPUT_DIRECTORY_NAME = "inputs"  # data that was passed in memory
JOB_FILENAME = "job.json"  # in a sweep's job
SWEEP_FILENAME = "sweep.json"  # in a sweep
