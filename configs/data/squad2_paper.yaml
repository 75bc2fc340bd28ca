# train model=qanet data=squad2_paper
name: squad2_paper
