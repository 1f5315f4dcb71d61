"""All 22 TPC-H queries: those that are timed elsewhere, and the other twelve."""

from benchmarks.tpch.queries import QUERIES as TIMED

_REVENUE = "l_extendedprice * (1 - l_discount)"
_BRAND = """(p_brand = 'Brand#{0}' and p_container in ('{1} BOX', '{1} PACK', '{1} PKG', '{1} {2}')
    and l_quantity between {3} and {3} + 10 and p_size between 1 and {4})"""
_BRANDS = (12, "SM", "CASE", 1, 5), (23, "MED", "BAG", 10, 10), (34, "LG", "CASE", 20, 15)
_OTHERS = {
    2: """
        with offers as (select * from partsupp, supplier, nation, region where s_suppkey = ps_suppkey
            and s_nationkey = n_nationkey and n_regionkey = r_regionkey and r_name = 'EUROPE')
        select s_acctbal, s_name, n_name, p_partkey, p_mfgr, s_address, s_phone, s_comment from part, offers
        where p_partkey = ps_partkey and p_size = 15 and p_type like '%BRASS'
            and ps_supplycost = (select min(o.ps_supplycost) from offers o where o.ps_partkey = p_partkey)
        order by s_acctbal desc, n_name, s_name, p_partkey limit 100""",
    7: f"""
        select a.n_name as supp_nation, b.n_name as cust_nation, extract(year from l_shipdate) as l_year,
            sum({_REVENUE}) as revenue
        from supplier, lineitem, orders, customer, nation a, nation b
        where s_suppkey = l_suppkey and o_orderkey = l_orderkey and c_custkey = o_custkey
            and s_nationkey = a.n_nationkey and c_nationkey = b.n_nationkey and a.n_name <> b.n_name
            and a.n_name in ('FRANCE', 'GERMANY') and b.n_name in ('FRANCE', 'GERMANY')
            and l_shipdate between date '1995-01-01' and date '1996-12-31'
        group by 1, 2, 3 order by 1, 2, 3""",
    8: f"""
        select extract(year from o_orderdate) as o_year,
            sum(case when b.n_name = 'BRAZIL' then {_REVENUE} else 0 end) / sum({_REVENUE}) as mkt_share
        from part, supplier, lineitem, orders, customer, nation a, nation b, region
        where p_partkey = l_partkey and s_suppkey = l_suppkey and l_orderkey = o_orderkey
            and o_custkey = c_custkey and c_nationkey = a.n_nationkey and a.n_regionkey = r_regionkey
            and r_name = 'AMERICA' and s_nationkey = b.n_nationkey and p_type = 'ECONOMY ANODIZED STEEL'
            and o_orderdate between date '1995-01-01' and date '1996-12-31'
        group by 1 order by 1""",
    11: """
        with stock as (select ps_partkey, ps_supplycost * ps_availqty as worth from partsupp, supplier, nation
            where ps_suppkey = s_suppkey and s_nationkey = n_nationkey and n_name = 'GERMANY')
        select ps_partkey, sum(worth) as total from stock group by 1
        having sum(worth) > (select sum(worth) * 0.0001 from stock) order by 2 desc""",
    13: """
        select c_count, count(*) as custdist from (
            select c_custkey, count(o_orderkey) as c_count from customer left join orders
                on c_custkey = o_custkey and o_comment not like '%special%requests%' group by 1)
        group by 1 order by 2 desc, 1 desc""",
    15: f"""
        with revenue as (select l_suppkey, sum({_REVENUE}) as total_revenue from lineitem
            where l_shipdate >= date '1996-01-01' and l_shipdate < date '1996-04-01' group by 1)
        select s_suppkey, s_name, s_address, s_phone, total_revenue from supplier, revenue
        where s_suppkey = l_suppkey
            and total_revenue = (select max(total_revenue) from revenue) order by 1""",
    16: """
        select p_brand, p_type, p_size, count(distinct ps_suppkey) as supplier_cnt from partsupp, part
        where p_partkey = ps_partkey and p_brand <> 'Brand#45' and p_type not like 'MEDIUM POLISHED%'
            and p_size in (49, 14, 23, 45, 19, 3, 36, 9)
            and ps_suppkey not in (select s_suppkey from supplier
                where s_comment like '%Customer%Complaints%')
        group by 1, 2, 3 order by 4 desc, 1, 2, 3""",
    17: """
        select sum(l_extendedprice) / 7.0 as avg_yearly from lineitem, part
        where p_partkey = l_partkey and p_brand = 'Brand#23' and p_container = 'MED BOX'
            and l_quantity < (select 0.2 * avg(l_quantity) from lineitem where l_partkey = p_partkey)""",
    19: f"""
        select sum({_REVENUE}) as revenue from lineitem, part
        where p_partkey = l_partkey and l_shipmode in ('AIR', 'AIR REG')
            and l_shipinstruct = 'DELIVER IN PERSON'
            and ({" or ".join(_BRAND.format(*brand) for brand in _BRANDS)})""",
    20: """
        select s_name, s_address from supplier, nation
        where s_nationkey = n_nationkey and n_name = 'CANADA' and s_suppkey in (
            select ps_suppkey from partsupp
            where ps_partkey in (select p_partkey from part where p_name like 'forest%') and ps_availqty > (
                select 0.5 * sum(l_quantity) from lineitem where l_partkey = ps_partkey
                    and l_suppkey = ps_suppkey
                    and l_shipdate >= date '1994-01-01' and l_shipdate < date '1995-01-01'))
        order by 1""",
    21: """
        select s_name, count(*) as numwait from supplier, lineitem a, orders, nation
        where s_suppkey = a.l_suppkey and o_orderkey = a.l_orderkey and o_orderstatus = 'F'
            and a.l_receiptdate > a.l_commitdate and s_nationkey = n_nationkey and n_name = 'SAUDI ARABIA'
            and exists (select * from lineitem b where b.l_orderkey = a.l_orderkey
                and b.l_suppkey <> a.l_suppkey)
            and not exists (select * from lineitem c where c.l_orderkey = a.l_orderkey
                and c.l_suppkey <> a.l_suppkey and c.l_receiptdate > c.l_commitdate)
        group by 1 order by 2 desc, 1 limit 100""",
    22: """
        with chosen as (select c_custkey, c_acctbal, substring(c_phone, 1, 2) as cntrycode from customer
            where substring(c_phone, 1, 2) in ('13', '31', '23', '29', '30', '18', '17'))
        select cntrycode, count(*) as numcust, sum(c_acctbal) as totacctbal from chosen
        where c_acctbal > (select avg(c_acctbal) from chosen where c_acctbal > 0)
            and not exists (select * from orders where o_custkey = c_custkey)
        group by 1 order by 1""",
}
QUERIES = dict(sorted({**TIMED, **_OTHERS}.items()))
