# train model=facts data=hotpot
name: hotpot
