// `make build` compiles this module too, and the static runtime has no Testing.
#if canImport(Testing)
    import Foundation
    import Testing

    extension Trait where Self == ConditionTrait {
        /// scripts/check_reports.py accepts a skip with these words, and no other.
        package static var needsSamples: Self {
            .enabled(if: FileManager.default.fileExists(atPath: PublicData.folder), "the public samples are absent")
        }
    }
#endif
