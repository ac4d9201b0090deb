// TNet's CuRand, on Keel. NVIDIA has a header of the same name, so this folder must come first.
#ifndef KEEL_TNET_CURAND_H
#define KEEL_TNET_CURAND_H

#include <stdlib.h>

#include "cumatrix.h"

namespace TNet {

/// Random matrices of one shape.
template <typename T>
class CuRand {
public:
    CuRand(size_t rows, size_t cols) { SeedGpu(rows, cols); }

    /// The seed comes from lrand48, so srand48 makes a run repeatable.
    void SeedGpu(size_t rows, size_t cols) {
        mRows = rows;
        mCols = cols;
        mRandom.seed = uint64_t(lrand48()) << 32;
        mRandom.seed |= uint64_t(lrand48());
        mRandom.position = 0;
    }

    void Rand(CuMatrix<T>& target) {
        KEEL_TNET_TIMED("Rand");
        Calls::draw(target.Init(mRows, mCols).View(), KEEL_DISTRIBUTION_UNIFORM, mRandom);
    }

    void GaussRand(CuMatrix<T>& target) {
        KEEL_TNET_TIMED("GaussRand");
        Calls::draw(target.Init(mRows, mCols).View(), KEEL_DISTRIBUTION_NORMAL, mRandom);
    }

    void BinarizeProbs(const CuMatrix<T>& probabilities, CuMatrix<T>& states) {
        KEEL_TNET_TIMED("BinarizeProbs");
        const keel_view given = Calls::of_shape(probabilities.View(), mRows, mCols, "BinarizeProbs");
        if (states.Rows() != mRows || states.Cols() != mCols) states.Init(mRows, mCols);
        Calls::draw_states(states.View(), given, mRandom);
    }

    void AddGaussNoise(CuMatrix<T>& target, T scale = 1) {
        KEEL_TNET_TIMED("AddGaussNoise");
        Calls::add_noise(target.View(), scale, mRandom);
    }

private:
    typedef cu_detail::Calls Calls;

    size_t mRows, mCols;
    keel_random mRandom;
};

}  // namespace TNet

#endif
