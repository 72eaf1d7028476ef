/* glibc's dynamic loader. */
provider rtld {
	probe init_start(long namespace_id, void *r_debug);
	probe init_complete(long namespace_id, void *r_debug);
	probe map_start(long namespace_id, void *r_debug);
	probe map_failed(long namespace_id, void *r_debug);
	probe reloc_start(long namespace_id, void *r_debug);
	probe unmap_start(long namespace_id, void *r_debug);
	probe unmap_complete(long namespace_id, void *r_debug);
	probe map_complete(long namespace_id, void *r_debug, void *link_map);
	probe reloc_complete(long namespace_id, void *r_debug, void *link_map);
	probe setjmp(void *environment, int saves_mask, _usymaddr return_address);
	probe longjmp(void *environment, int value, _usymaddr destination);
	probe longjmp_target(void *environment, int value, _usymaddr destination);
};
