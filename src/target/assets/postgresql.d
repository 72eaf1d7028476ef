/* PostgreSQL. A probe whose arguments changed between releases is declared once for each. */
provider postgresql {
	probe transaction__start(unsigned local_xid);
	probe transaction__commit(unsigned local_xid);
	probe transaction__abort(unsigned local_xid);
	probe query__start(char *query);
	probe query__done(char *query);
	probe query__parse__start(char *query);
	probe query__parse__done(char *query);
	probe query__rewrite__start(char *query);
	probe query__rewrite__done(char *query);
	probe statement__status(char *status);

	probe checkpoint__start(int flags);
	probe buffer__checkpoint__start(int flags);
	probe checkpoint__done(int written, int buffers, int wal_added, int wal_removed,
		int wal_recycled);
	probe clog__checkpoint__start(bool is_normal);
	probe clog__checkpoint__done(bool is_normal);
	probe subtrans__checkpoint__start(bool is_normal);
	probe subtrans__checkpoint__done(bool is_normal);
	probe multixact__checkpoint__start(bool is_normal);
	probe multixact__checkpoint__done(bool is_normal);

	probe buffer__sync__start(int buffers, int dirty);
	probe buffer__sync__written(int buffer);
	probe buffer__sync__done(int buffers, int written, int dirty);
	probe buffer__flush__start(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation);
	probe buffer__flush__done(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation);
	probe buffer__write__dirty__start(int fork, unsigned block, unsigned tablespace,
		unsigned database, unsigned relation);
	probe buffer__write__dirty__done(int fork, unsigned block, unsigned tablespace,
		unsigned database, unsigned relation);
	probe buffer__read__start(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation, int backend);
	probe buffer__read__start(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation, int backend, bool is_extend);
	probe buffer__read__done(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation, int backend, bool found);
	probe buffer__read__done(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation, int backend, bool is_extend, bool found);
	probe buffer__extend__start(int fork, unsigned tablespace, unsigned database,
		unsigned relation, int backend, unsigned blocks);
	probe buffer__extend__done(int fork, unsigned tablespace, unsigned database,
		unsigned relation, int backend, unsigned blocks, unsigned first_block);
	probe smgr__md__read__start(int fork, unsigned block, unsigned tablespace,
		unsigned database, unsigned relation, int backend);
	probe smgr__md__write__start(int fork, unsigned block, unsigned tablespace,
		unsigned database, unsigned relation, int backend);
	probe smgr__md__read__done(int fork, unsigned block, unsigned tablespace, unsigned database,
		unsigned relation, int backend, long bytes, long requested);
	probe smgr__md__write__done(int fork, unsigned block, unsigned tablespace,
		unsigned database, unsigned relation, int backend, long bytes, long requested);
	probe wal__insert(uint8_t rmid, uint8_t info);

	probe sort__start(int type, bool unique, int keys, int work_mem_kb, bool random_access,
		int parallel);
	probe sort__done(bool external, int64_t space_used);

	probe lwlock__acquire(char *tranche, int mode);
	probe lwlock__acquire__or__wait(char *tranche, int mode);
	probe lwlock__acquire__or__wait__fail(char *tranche, int mode);
	probe lwlock__condacquire(char *tranche, int mode);
	probe lwlock__condacquire__fail(char *tranche, int mode);
	probe lwlock__wait__start(char *tranche, int mode);
	probe lwlock__wait__done(char *tranche, int mode);
	probe lwlock__release(char *tranche);
	probe lock__wait__start(unsigned field1, unsigned field2, unsigned field3, unsigned field4,
		unsigned type, int mode);
	probe lock__wait__done(unsigned field1, unsigned field2, unsigned field3, unsigned field4,
		unsigned type, int mode);
};
