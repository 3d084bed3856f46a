// Combining: a token's terms are added in a fixed order, and rounded once.
// Included by experts.h.
#pragma once

// For each run of COUNT columns: `add` takes the element offsets of AT_ONCE terms at a time, -1 for
// those that do not exist, and `write` takes the sums with their offset in E.
template <int COUNT, int AT_ONCE, class Add, class Write>
TS_DEVICE void ts_for_each_term(const ts_moe_kernel_args &args, Add add, Write write) {
  const unsigned long long row_runs = args.n / COUNT, runs = args.work_items;
  const int slices = args.slices, topk = slices ? args.routing.topk : 0;
  TS_ROLLED for (unsigned long long run =
                     (unsigned long long)ts_block() * TS_HELPER_THREADS + ts_thread();
                 run < runs; run += args.blocks * TS_HELPER_THREADS) {
    const long long token = ts_quotient(run, row_runs), column = (run - token * row_runs) * COUNT;
    float sums[COUNT] = {};
    TS_ROLLED for (int slice = 0; slice < slices; ++slice) {
      TS_ROLLED for (int first = 0; first < topk; first += AT_ONCE) {
        long long terms[AT_ONCE];
        TS_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          const int pair = token * topk + ts_least(first + i, topk - 1);
          const bool routed = !args.routing.ids || ts_routed_expert(args.routing, pair) >= 0;
          terms[i] = routed && first + i < topk
                         ? ((long long)pair * slices + slice) * args.a.row_stride + column
                         : -1;
        }
        add(sums, terms);
      }
    }
    write(sums, token * args.e.row_stride + column);
  }
}

template <class Term, class Out> TS_DEVICE void ts_combine(const ts_moe_kernel_args &args) {
  constexpr int COUNT = 16 / Out::BYTES, AT_ONCE = 8 * Out::BYTES / Term::BYTES;
  ts_for_each_term<COUNT, AT_ONCE>(
      args,
      [&](float *sums, const long long *terms) __attribute__((always_inline)) {
        ts_run<Term, COUNT> runs[AT_ONCE];
        TS_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          // Assigned under the condition, the whole array would be copied at each branch on AMD.
          ts_run<Term, COUNT> run = {};
          if (terms[i] >= 0) run = ts_read<Term, COUNT>(args.a.data + terms[i] * Term::BYTES);
          runs[i] = run;
        }
        TS_UNROLL for (int n = 0; n < AT_ONCE * COUNT; ++n) sums[n % COUNT] +=
            ts_element<Term>(runs[n / COUNT], n % COUNT);
      },
      [&](const float *sums, long long at) __attribute__((always_inline)) {
        ts_write<Out, COUNT>(args.e.data + at * Out::BYTES, ts_pack<Out, COUNT>(sums));
      });
}

template <int AT_ONCE = 8> TS_DEVICE void ts_combine_any(const ts_moe_kernel_args &args) {
  ts_for_each_term<1, AT_ONCE>(
      args,
      [&](float *sum, const long long *terms) __attribute__((always_inline)) {
        const int bytes = ts_bytes_of(args.term_type);
        TS_UNROLL for (int i = 0; i < AT_ONCE; ++i) {
          if (terms[i] >= 0)
            *sum += ts_read_as<float>(args.term_type, args.a.data + terms[i] * bytes);
        }
      },
      [&](const float *sum, long long at) __attribute__((always_inline)) {
        ts_write_as(args.out, args.e.data + at * ts_bytes_of(args.out), *sum);
      });
}
