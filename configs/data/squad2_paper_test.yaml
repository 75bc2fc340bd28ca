# evaluate checkpoint=runs/a data=squad2_paper_test
name: squad2_paper_test
