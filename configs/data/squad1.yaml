# train model=qanet data=squad1
name: squad1
