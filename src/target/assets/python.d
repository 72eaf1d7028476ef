/* CPython. */
provider python {
	probe function__entry(char *filename, char *funcname, int lineno);
	probe function__return(char *filename, char *funcname, int lineno);
	probe line(char *filename, char *funcname, int lineno);
	probe gc__start(int generation);
	probe gc__done(long collected);
	probe import__find__load__start(char *modulename);
	probe import__find__load__done(char *modulename, int found);
	probe audit(char *event, void *tuple);
};
