# train model=qanet data=squad2
name: squad2
