# train model=reader data=hotpot_sample
name: hotpot_sample
