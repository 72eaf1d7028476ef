/* Ruby. Each filename and lineno is the place in the Ruby source. */
provider ruby {
	probe method__entry(char *classname, char *methodname, char *filename, int lineno);
	probe method__return(char *classname, char *methodname, char *filename, int lineno);
	probe cmethod__entry(char *classname, char *methodname, char *filename, int lineno);
	probe cmethod__return(char *classname, char *methodname, char *filename, int lineno);
	probe require__entry(char *path, char *filename, int lineno);
	probe require__return(char *path, char *filename, int lineno);
	probe find__require__entry(char *path, char *filename, int lineno);
	probe find__require__return(char *path, char *filename, int lineno);
	probe load__entry(char *path, char *filename, int lineno);
	probe load__return(char *path, char *filename, int lineno);
	probe raise(char *classname, char *filename, int lineno);
	probe object__create(char *classname, char *filename, int lineno);
	probe method__cache__clear(char *classname, char *filename, int lineno);
	probe array__create(long length, char *filename, int lineno);
	probe hash__create(long length, char *filename, int lineno);
	probe string__create(long length, char *filename, int lineno);
	probe symbol__create(char *symbol, char *filename, int lineno);
	probe parse__begin(char *filename, int lineno);
	probe parse__end(char *filename, int lineno);
};
