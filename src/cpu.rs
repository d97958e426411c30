//! Picks an instruction set at run time, so that one portable build is also a fast one.

/// Runs `work`, compiled for AVX2 and the bit instructions if this processor has them. Only code
/// that is inlined into `work` gains.
#[inline(always)]
pub(crate) fn with_best_instructions<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn modern<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        use std::is_x86_feature_detected as has;
        if has!("avx2") && has!("bmi1") && has!("bmi2") && has!("popcnt") {
            // SAFETY: the processor has every feature that `modern` is compiled for.
            #[expect(unsafe_code)]
            return unsafe { modern(work) };
        }
    }
    work()
}
