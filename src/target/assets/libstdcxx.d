/* libstdc++. The symbol of a type_info object names the exception's type. */
provider libstdcxx {
	probe throw(void *exception, _usymaddr type);
	probe rethrow(void *exception, _usymaddr type);
	probe catch(void *exception, _usymaddr type);
};
