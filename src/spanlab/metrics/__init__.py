"""The official SQuAD and HotpotQA scorers."""
